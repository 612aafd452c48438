"""Text as a model's tokenizer sees it, by Hugging Face's `tokenizers` and without PyTorch."""
