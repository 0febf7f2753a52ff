"""The one error for files that cannot be opened."""


class ModelFileError(ValueError):
    """A file is damaged, is no saved model, or comes from a newer release."""


class NewerError(Exception):
    """A sound file holds something that this release does not know; the message names it."""
