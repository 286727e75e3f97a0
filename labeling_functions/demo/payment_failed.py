"""payment failed: messages that say “payment failed”, “payment error” or “payment
declined”.
"""

from lfstudio import neighbours, regex

from .intents import Intent

pattern = regex(Intent.PAYMENT_FAILED, r"\bpayment.{0,40}\bfail")

meaning = neighbours(
    Intent.PAYMENT_FAILED,
    [
        "Payment failed at checkout",
        "checkout wont take my payment",
        "Every payment method I try is rejected",
        "payment declined",
        '"We could not process your payment", what does this mean?',
        "Apple Pay fails at the last step",
        "My bank says they aren't blocking it but your site rejects the payment",
        "The payment page freezes when I press pay",
    ],
    threshold=0.49,
    unlike=[
        "I got an email saying refund issued but there's nothing on my card",
        "I ordered on the wrong account, please cancel that order",
        "The site rejects my card as soon as I hit confirm",
        "The checkout error made me pay twice",
    ],
)
