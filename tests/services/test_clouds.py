"""The rule alone, on plain text. No model is made here: a cloud's with no key would look for this machine's login."""

import pytest

from burnish.runtime.client.native import require_key_away_from_cloud
from burnish.runtime.errors import InputError


@pytest.mark.parametrize(
    ("policy", "url", "has_key", "refused"),
    [
        ("azure-chain", "http://127.0.0.1:8000", False, True),
        ("azure-chain", "https://gateway.example/openai.azure.com", False, True),
        ("azure-chain", "https://mine.openai.azure.com.example", False, True),
        ("azure-chain", "http://mine.openai.azure.com", False, True),
        ("aws-chain", "https://gateway.example", False, True),
        ("gcp-chain", "https://mine.openai.azure.com", False, True),
        ("azure-chain", "https://gateway.example", True, False),
        ("azure-chain", "https://mine.openai.azure.com/", False, False),
        ("azure-chain", None, False, False),
        ("aws-chain", "https://bedrock-runtime.eu-west-1.amazonaws.com", False, False),
        ("gcp-chain", "https://aiplatform.googleapis.com", False, False),
        ("key", "https://gateway.example", False, False),
    ],
)
def test_a_clouds_login_goes_only_to_that_cloud(policy, url, has_key, refused):
    if refused:
        with pytest.raises(InputError, match=r"cloud/model is pointed at .* and has no key.*CLOUD_KEY.*api_key_env"):
            require_key_away_from_cloud("cloud/model", policy, url, has_key, "CLOUD_KEY")
    else:
        assert require_key_away_from_cloud("cloud/model", policy, url, has_key, "CLOUD_KEY") is None
