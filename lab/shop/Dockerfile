ARG BASE=docker.io/library/python:3.13-slim
FROM ${BASE}
COPY *.py /app/lab/shop/
WORKDIR /app
RUN python3 -m compileall -q .
USER 65532:65532
# Each pod names its own command. With this one the image also serves as the node's sandbox image.
CMD ["sleep", "9999999"]
