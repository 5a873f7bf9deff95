"""A folder in S3, or in a store that speaks its protocol, where s3fs's own ways would not do."""

import os
import time

from evo.storage.objects import ObjectFolder

CONFLICT_PAUSES = (0.05, 0.2, 0.8)  # seconds


class S3Folder(ObjectFolder):
    def __init__(self, url: str) -> None:
        # Google's store, among others, refuses the checksums that botocore adds by default.
        checksums = os.environ.get("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required").lower()
        # One request for each read: s3fs would join ranges without asking that they be of one version.
        super().__init__(url, max_concurrency=1, config_kwargs={"request_checksum_calculation": checksums})

    def _listed(self, path: str) -> list[str]:
        """Where a prefix holds nothing, `ls` goes on to page through all of its parent."""
        bucket, _, key = path.partition("/")
        request, keys = {"Bucket": bucket, "Prefix": f"{key}/" if key else "", "Delimiter": "/"}, []
        while True:
            page = self._files.call_s3("list_objects_v2", **request)
            keys += [each["Prefix"] for each in page.get("CommonPrefixes", ())]
            keys += [each["Key"] for each in page.get("Contents", ())]
            if not page.get("IsTruncated"):
                return [f"{bucket}/{key}" for key in keys]
            request["ContinuationToken"] = page["NextContinuationToken"]

    def _put_if_absent(self, path: str, content: bytes) -> None:
        """A 409 says that another request was under way, which may yet fail. S3 asks for a retry."""
        for pause in CONFLICT_PAUSES:
            try:
                return super()._put_if_absent(path, content)
            except OSError as error:
                response = getattr(error.__cause__, "response", {})
                if response.get("ResponseMetadata", {}).get("HTTPStatusCode") != 409:
                    raise
            time.sleep(pause)
        return super()._put_if_absent(path, content)
