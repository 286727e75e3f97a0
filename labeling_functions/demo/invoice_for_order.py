"""invoice for order: messages that say “invoice for order”, “received invoice” or
“download invoice”.
"""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(
    Intent.INVOICE_FOR_ORDER,
    ["invoice", "receipt"],
    variants={"invoice": ["invoce"], "receipt": ["reciept"]},
)

meaning = neighbours(
    Intent.INVOICE_FOR_ORDER,
    [
        "copy of invoice for the office chairs pls",
        "Can you add our VAT number to the invoice?",
        "Please issue an invoice made out to our school",
        "I need a VAT receipt",
        "How can I print a receipt?",
        "Do you provide receipts that show the tax separately?",
        "The invoice download link is broken",
        "I need proof of purchase for my insurance claim",
    ],
    threshold=0.51,
    unlike=["I ordered two sizes and want to send one back"],
)
