"""Whether a cloud's model may be called with no key, in which case DSPy sends it the machine's own login."""

from urllib.parse import urlsplit

from burnish.runtime.errors import InputError

# By DSPy's name for each cloud's credential chain.
_DOMAINS = {
    "azure-chain": (".azure.com", ".azure.us", ".azure.cn", ".cognitive.microsoft.com"),
    "aws-chain": (".amazonaws.com", ".amazonaws.com.cn", ".api.aws"),
    "gcp-chain": (".googleapis.com",),
}


def require_key_away_from_cloud(model: str, policy: str, url: str | None, has_key: bool, variable: str | None) -> None:
    """Refuse a model that would hand a cloud's login to a server outside that cloud. `url` is None at its usual one."""
    if has_key or not url or policy not in _DOMAINS:
        return
    parts = urlsplit(url)
    if parts.scheme != "https" or not (parts.hostname or "").endswith(_DOMAINS[policy]):
        raise InputError(
            f"{model} is pointed at {parts.hostname} and has no key, so that server would be sent this machine's "
            f"cloud login. Put its key in {f'{variable}, or in ' if variable else ''}a variable named in api_key_env."
        )
