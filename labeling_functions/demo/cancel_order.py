"""cancel order: messages that say “cancel order”, “cancel purchase” or “kindly
cancel”.
"""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(
    Intent.CANCEL_ORDER,
    ["cancel"],
    variants={"cancel": ["cancellation", "cancle"]},
)

meaning = neighbours(
    Intent.CANCEL_ORDER,
    [
        "want to cancel",
        "Is it possible to cancel a custom order?",
        "I'd like to cancel the lamp but keep the rest of the order",
        "Cancel the whole thing.",
        "I no longer need the crib, can the order still be cancelled?",
        "Don't ship the shoes, I want to cancel them",
        "The cancel button is greyed out",
        "I'd like to call off the order for the bike",
    ],
    threshold=0.49,
    unlike=["You've received my parcel so why no refund"],
)
