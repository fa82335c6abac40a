"""The learner of the profile `adopted`: merges and phrases compete for IDs by what they save."""
