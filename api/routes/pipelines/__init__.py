"""Routes for pipelines, their runs and results, and the services that they call."""
