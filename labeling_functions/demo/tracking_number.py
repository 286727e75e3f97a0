"""tracking number: messages that say “tracking number”, “order tracking” or
“tracking page”.
"""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(Intent.TRACKING_NUMBER, ["tracking number"])

meaning = neighbours(
    Intent.TRACKING_NUMBER,
    [
        "Please could I have the tracking details for yesterday's order",
        "I've been refreshing the tracking all day and it hasn't moved",
        "Tracking number doesn't work on the carrier's website",
        "can u send me the tracking info",
        'tracking link just shows "label created" and nothing else',
        "The driver was two stops away and then the tracking went blank. Is it still coming?",
        "I haven't had any tracking details for the blender",
        "Can you chase the carrier about my shipment?",
    ],
    threshold=0.53,
    unlike=["I think the courier has lost my package"],
)
