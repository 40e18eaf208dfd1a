"""`chunker ask`: from documents and questions to answers, by a config that it writes itself."""
