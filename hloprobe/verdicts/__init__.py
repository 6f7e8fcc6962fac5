"""From rounds of timing to each setting's verdict."""
