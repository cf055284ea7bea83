"""The configuration of Envoy as a colony's sidecar."""

from typing import Any


def envoy_config(rate_per_s: float, port: int, inner_port: int) -> dict[str, Any]:
    """Sheds direct calls past the rate. The router's line and the probes pass untouched."""
    types, limiter = (
        "type.googleapis.com/envoy.extensions.filters",
        "envoy.filters.http.local_ratelimit",
    )
    limit_type = {
        "@type": f"{types}.http.local_ratelimit.v3.LocalRateLimit",
        "stat_prefix": "colony",
    }
    tokens = max(1, round(rate_per_s))
    always = {
        "runtime_key": "colony",
        "default_value": {"numerator": 100, "denominator": "HUNDRED"},
    }
    bucket = {
        "max_tokens": tokens,
        "tokens_per_fill": tokens,
        "fill_interval": f"{tokens / rate_per_s:.3f}s",
    }
    limit = limit_type | {
        "token_bucket": bucket,
        "filter_enabled": always,
        "filter_enforced": dict(always),
    }
    limit["response_headers_to_add"] = [{"header": {"key": "Retry-After", "value": "1"}}]
    onward = {"cluster": "colony", "timeout": "0s"}
    routes = [
        {
            "match": {"path": "/v1/execute"},
            "route": onward,
            "typed_per_filter_config": {limiter: limit},
        },
        {"match": {"prefix": "/"}, "route": onward},
    ]
    manager = {
        "@type": f"{types}.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "colony",
        "stream_idle_timeout": "0s",
        "upgrade_configs": [{"upgrade_type": "websocket"}],
        "route_config": {"virtual_hosts": [{"name": "colony", "domains": ["*"], "routes": routes}]},
        "http_filters": [
            {"name": limiter, "typed_config": limit_type},
            {
                "name": "envoy.filters.http.router",
                "typed_config": {"@type": f"{types}.http.router.v3.Router"},
            },
        ],
    }
    chain = {
        "filters": [
            {"name": "envoy.filters.network.http_connection_manager", "typed_config": manager}
        ]
    }
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": _address("127.0.0.1", inner_port)}}]}]
    return {
        "static_resources": {
            "listeners": [{"address": _address("0.0.0.0", port), "filter_chains": [chain]}],
            "clusters": [
                {
                    "name": "colony",
                    "load_assignment": {"cluster_name": "colony", "endpoints": endpoints},
                }
            ],
        }
    }


def _address(host: str, port: int) -> dict[str, Any]:
    return {"socket_address": {"address": host, "port_value": port}}
