"""An S3 server on loopback, for tests and benchmarks."""

import logging
import threading
from contextlib import contextmanager
from itertools import count

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "made-up-key",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    # Without this, a client that lacks credentials asks the cloud's metadata service.
    "AWS_EC2_METADATA_DISABLED": "true",
    "no_proxy": "127.0.0.1",
}


@contextmanager
def serving(application):
    """Run a WSGI application on a free port of loopback, and yield its address."""
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=[0.05], daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        thread.join()


class S3:
    """moto's server, with one bucket in use at a time.

    `intercept` sees each request's WSGI environment first, and may return an application that
    answers in the server's place.
    """

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app

        self.application = create_backend_app("s3")
        self._numbers = count()
        self.requests, self.intercept = [], None

    def __call__(self, environ, start_response):
        self.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"]))
        answer = self.intercept(environ) if self.intercept else None
        return (answer or self.application)(environ, start_response)

    def connect(self, endpoint):
        import boto3

        self.endpoint = endpoint
        self._client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=endpoint,
            aws_access_key_id="a",
            aws_secret_access_key="b",
        )

    def new_bucket(self):
        self.intercept = None
        self.bucket = f"bucket-{next(self._numbers)}"
        self.url = f"s3://{self.bucket}"
        self._client.create_bucket(Bucket=self.bucket)
        self.requests.clear()

    def put(self, key, content):
        self._client.put_object(Bucket=self.bucket, Key=key, Body=content)

    def get(self, key):
        return self._client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def keys(self):
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]


@contextmanager
def start_s3():
    server = S3()
    with serving(server) as endpoint:
        server.connect(endpoint)
        yield server
