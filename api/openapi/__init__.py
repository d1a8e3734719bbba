"""The OpenAPI document, which is made from the route table."""
