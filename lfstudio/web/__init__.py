"""The browser studio and the prediction service."""
