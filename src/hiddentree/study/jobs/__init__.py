"""The settings, inputs and resources of each rule's jobs."""
