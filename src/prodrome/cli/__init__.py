"""The command line. Commands hold no logic and import heavy modules only when called."""
