"""return item: messages that say “return item”, “returning gift” or “drop return”."""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(Intent.RETURN_ITEM, ["return label", "return an item"])

meaning = neighbours(
    Intent.RETURN_ITEM,
    [
        "return an item",
        "Am I allowed to return personalised items?",
        "need a return label",
        "Do you accept returns from abroad?",
        "return label pls",
        "Is there a locker near me where I can leave a return?",
        "What is the return window for electronics?",
        "How should I package the mirror for the return?",
        "Which carrier do you use for returns?",
        "Can you extend my return period? I was in hospital",
    ],
    threshold=0.4,
    unlike=[
        "My refund seems to have vanished",
        "I'd like to exchange this shirt or else just return it",
    ],
)
