#!/bin/sh
# Make a key and certificate for one cluster, and the Dask configuration that demands them: make-tls.sh FOLDER
# Copy the folder to the same path on every host. Whoever holds the key can run code on the cluster.
set -eu
umask 077
mkdir "${1:?Give a folder to make.}"
cd "$1"
echo '*' >.gitignore # in case the folder is inside a repository
folder=$(pwd | sed "s/'/''/g") # as YAML spells it between single quotes

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 -subj /CN=dask-frf \
    -keyout cluster.key -out cluster.crt

cat >dask.yaml <<END
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: '$folder/cluster.crt'
      scheduler: &identity {cert: '$folder/cluster.crt', key: '$folder/cluster.key'}
      worker: *identity
      client: *identity
END
