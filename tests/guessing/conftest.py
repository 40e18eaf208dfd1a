import pytest


@pytest.fixture
def project(project, short_bert):
    """These tests look at no token's id."""
    return project.configure(name=short_bert)
