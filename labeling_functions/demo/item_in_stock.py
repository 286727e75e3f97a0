"""item in stock: messages that say “item in stock”, “stock everywhere” or “new
stock”.
"""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(
    Intent.ITEM_IN_STOCK,
    ["stock", "sold out", "restock"],
    variants={"stock": ["stok"]},
)

meaning = neighbours(
    Intent.ITEM_IN_STOCK,
    [
        "When will the green armchair be back in stock?",
        "The toy my son wants is out of stock everywhere, are you getting any in?",
        "Is the oak desk discontinued or just out of stock?",
        "When do you expect new stock of the running shoes?",
        "Are you going to restock the linen sheets?",
        "Can I reserve one from the next batch when stock comes in?",
        "Are more colours coming? Everything but beige is sold out",
        "Do you have stock of the 2 litre version?",
        "when will you have size 8 again",
        "availability of the grey sofa bed please",
    ],
    threshold=0.35,
    unlike=[
        "Has my order shipped yet?",
        "I'd like to exchange this shirt or else just return it",
        "Please cancel my order, I placed it by mistake",
    ],
)
