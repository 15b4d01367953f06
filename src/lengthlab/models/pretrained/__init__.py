"""Hugging Face models behind the model interface. They need the extra `pretrained`."""
