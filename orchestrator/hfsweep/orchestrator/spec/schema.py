def spec_schema() -> dict[str, object]:
    return {}
