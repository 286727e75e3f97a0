"""arrived broken: messages that say “arrived broken”, “arrived cracked” or “broken
inside”.
"""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(
    Intent.ARRIVED_BROKEN,
    ["broken", "cracked", "damaged", "smashed", "bent", "dent", "scratched", "torn"],
    variants={"broken": ["ruined", "shattered", "snapped"], "damaged": ["damged"]},
)

meaning = neighbours(
    Intent.ARRIVED_BROKEN,
    [
        "The picture frame arrived with cracked glass",
        "The suitcase came with a broken wheel",
        "The headboard arrived with a dirty great dent in it",
        "The candle jar is cracked and there's wax everywhere",
        "my headphones came broken, left side is hanging off",
        "The table has a big scratch across the top",
        "My new kettle has a dent in the side",
        "Shelf panels are split and the screws have gone through the wood",
        "The mattress has a rip along one side",
    ],
    threshold=0.35,
    unlike=["I'd like my money back as agreed, it still hasn't arrived"],
)
