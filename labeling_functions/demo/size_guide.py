"""size guide: messages that say “size guide”, “size advice” or “size fits”."""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(Intent.SIZE_GUIDE, ["medium"], variants={"medium": ["size"]})

meaning = neighbours(
    Intent.SIZE_GUIDE,
    [
        "What are the measurements for a size small?",
        "What size should I get if I'm usually a 12?",
        "Is a large in this brand more like a medium?",
        "How do I work out my helmet size?",
        "Do the leggings fit tight? Wondering which size to choose",
        "is the jumper meant to be oversized or should i size down",
        "Would a medium fit someone with a 40 inch chest?",
        "Which size would fit a newborn best?",
    ],
    threshold=0.35,
    unlike=["I'd like to exchange this shirt or else just return it"],
)
