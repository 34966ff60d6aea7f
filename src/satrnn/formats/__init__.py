"""Loading and saving models. The file's ending chooses the format."""
