"""The learner of the profile `literal`: strings compete for IDs by what they save on a text."""
