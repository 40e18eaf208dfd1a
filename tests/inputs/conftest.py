import pytest


@pytest.fixture
def project(project, short_bert):
    """Few of these tests look at tokens, and those name their tokenizer."""
    return project.configure(name=short_bert)
