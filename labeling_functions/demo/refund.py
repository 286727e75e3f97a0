"""refund: messages that say “refund”, “refund issued” or “promised refund”."""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(Intent.REFUND, ["refund", "money back"], variants={"refund": ["refnd"]})

meaning = neighbours(
    Intent.REFUND,
    [
        "Can you tell me how much I'm being refunded and when?",
        "refund was supposed to be here by today",
        "refund still not showing in my bank account",
        "how long does a refund take",
        "Two weeks and counting for my money back 🙄",
        "You said I'd have my money back in 5 days. It's been 15.",
        "I was expecting 80 back and only got 52, why is the refund less?",
        "I haven't seen the refund for the sofa cover, can you look into it",
    ],
    threshold=0.51,
    unlike=["Help me cancel my order", "return an item"],
)
