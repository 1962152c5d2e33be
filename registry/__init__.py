"""Built-in agents, presets, studies and JSON Schemas. Data only."""
