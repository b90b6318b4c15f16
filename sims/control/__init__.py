"""The control API and the live page. They wrap a `Bench`, which knows nothing of them."""
