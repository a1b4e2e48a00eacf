"""Other people's file formats, to and from the model."""
