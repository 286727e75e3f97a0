"""marketing emails: messages that say “marketing emails”, “remove email” or
“promotional emails”.
"""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(
    Intent.MARKETING_EMAILS,
    ["marketing", "newsletter", "unsubscribe"],
    variants={
        "marketing": ["promotional"],
        "newsletter": ["mailing"],
        "unsubscribe": ["unsubcribe"],
    },
)

meaning = neighbours(
    Intent.MARKETING_EMAILS,
    [
        "sick of the spam, unsubscribe me",
        "Stop sending me emails",
        "too many emails, make it stop",
        "Remove me from all marketing lists",
        "Please take me off your mailing list",
        "no more newsletters thanks",
        "Where do I change my email preferences so I get no newsletters?",
        "I don't want any more promotional texts",
    ],
    threshold=0.41,
    unlike=["Please cancel my order, I placed it by mistake"],
)
