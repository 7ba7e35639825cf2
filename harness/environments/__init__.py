"""Who answers the agent in a conversation."""
