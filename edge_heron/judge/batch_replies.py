"""The replies of the files and batches routes, as far as they are used."""

from typing import Any

from pydantic import AliasPath, BaseModel, Field

from edge_heron.remote.replies import Lenient

TOKEN_KEY = "edge_heron"


class RemoteFile(BaseModel):
    id: str


class RemoteBatch(BaseModel):
    id: str
    status: str
    token: Lenient[str] = Field(None, validation_alias=AliasPath("metadata", TOKEN_KEY))
    input_file_id: Lenient[str] = None
    output_file_id: Lenient[str] = None
    error_file_id: Lenient[str] = None
    errors: Lenient[list[dict[str, Any]]] = Field(None, validation_alias=AliasPath("errors", "data"))

    @property
    def result_files(self) -> list[str]:
        return [file for file in (self.output_file_id, self.error_file_id) if file]


class BatchPage(BaseModel):
    data: list[RemoteBatch]
    has_more: Lenient[bool] = None
