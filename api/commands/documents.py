"""`fragline openapi` and `fragline schema`. They print what a server would serve."""

from fragline.cli.output import print_json


def openapi() -> None:
    """Print the API's OpenAPI 3.1 document."""
    from api.http.app import KEYLESS_ROUTES, ROUTES
    from api.openapi.document import openapi_document

    print_json(openapi_document((*ROUTES, *KEYLESS_ROUTES)))


def schema() -> None:
    """Print the JSON Schema of a definition, for editors."""
    from fragline.definitions.schema import definition_schema

    print_json(definition_schema())
