"""The methods that several learners share."""
