# Any image with Python 3.11 or later, pip and a shell will do as the base.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS package
WORKDIR /src
RUN python3 -m pip install --no-cache-dir --quiet hatchling
COPY . .
RUN python3 -m pip install --no-cache-dir --quiet --no-deps --no-build-isolation --target /opt/inquest .

# The list of dependencies is a file of its own, so that no other edit to pyproject.toml rebuilds their layer.
FROM ${BASE} AS requirements
# Optional model providers, separated by spaces: the extras in pyproject.toml.
ARG EXTRAS=""
COPY pyproject.toml /
RUN python3 -c 'import sys, tomllib; \
project = tomllib.load(open("/pyproject.toml", "rb"))["project"]; \
extras = [each for name in sys.argv[1:] for each in project["optional-dependencies"][name]]; \
print(*project["dependencies"], *extras, sep="\n")' ${EXTRAS} > /requirements.txt

FROM ${BASE}
COPY --from=requirements /requirements.txt /opt/
# Bytecode is compiled now, as the root file system is read-only later.
RUN python3 -m pip install --no-cache-dir --quiet --target /tmp/uv uv \
 && python3 -m venv --without-pip /opt/dependencies \
 && /tmp/uv/bin/uv pip install --no-cache --quiet --compile-bytecode --python /opt/dependencies -r /opt/requirements.txt \
 && rm -r /tmp/uv
COPY --from=package /opt/inquest /opt/inquest
# kopf asks for the name of the user, who has no entry in /etc/passwd.
ENV PATH=/opt/dependencies/bin:/usr/local/bin:/usr/bin:/bin PYTHONPATH=/opt/inquest PYTHONUNBUFFERED=1 HOME=/tmp USER=inquest
USER 65532:65532
ENTRYPOINT ["python", "-m", "inquest"]
CMD ["operator"]
