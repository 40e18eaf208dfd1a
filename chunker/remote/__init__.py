"""Object stores and other URLs. fsspec is imported only once a URL is used."""
