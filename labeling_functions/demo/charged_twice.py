"""charged twice: messages that say “charged twice”, “double charge” or “second
charge”.
"""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(
    Intent.CHARGED_TWICE,
    ["double", "two charges"],
    variants={"double": ["twice"]},
)

meaning = neighbours(
    Intent.CHARGED_TWICE,
    [
        "How come I've been billed double?",
        "I see the same transaction twice in my banking app",
        "you double charged me",
        "There's an extra charge identical to the first one",
        "Same amount, same day, taken twice",
        "One order, two charges. Please explain.",
        "I've been charged three times for a single pair of shoes!",
        "Why has the money been taken twice?",
    ],
    threshold=0.47,
    unlike=["been waiting on a refund forever"],
)
