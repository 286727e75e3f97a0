"""return: messages that say “return”, “return coat” or “return rug”."""

from lfstudio import neighbours

from .intents import Intent

meaning = neighbours(
    Intent.RETURN,
    [
        "Not keen on the fabric, I'd like to return it",
        "I would like to return the scarf and keep the gloves",
        "The shoes are too small, how do I send them back?",
        "I no longer need the heater. Can I send it back?",
        "I'd like to send the speaker back, I just don't use it",
        "I'm not happy with the quality and will be returning it. Please send instructions",
        "The mattress is too firm for us. What are the steps for returning it?",
        "I took the tags off, can I still return the jumper?",
        "The trousers are too long so they're going back. Label please",
    ],
    threshold=0.44,
    unlike=[
        "My order was cancelled by you, so when does the refund come?",
        "damaged goods received",
    ],
)
