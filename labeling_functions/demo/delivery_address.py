"""delivery address: messages that say “delivery address”, “change address” or
“wrong address”.
"""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(Intent.DELIVERY_ADDRESS, ["address"], variants={"address": ["adress"]})

meaning = neighbours(
    Intent.DELIVERY_ADDRESS,
    [
        "Can it be shipped to my new house rather than the address on the order?",
        "new address, how do I tell you",
        "The delivery address shows the wrong country",
        "Where in the app do I change my address?",
        "How do I change the default address on my account?",
        "Can the courier deliver to my neighbour's address instead?",
        "Need to correct the zip code for my shipment",
        "I typed 41 instead of 14 for the house number, can you fix it?",
    ],
    threshold=0.51,
    unlike=["The invoice wasn't in the parcel, can you email it?"],
)
