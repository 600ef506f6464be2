-- Store format 1. {serial} and {bytes} are each database's own type names.
CREATE TABLE store (
    format BIGINT NOT NULL,
    deployment TEXT NOT NULL
);

-- One row holds the records that one commit added to one chain, as the lines that an export carries.
CREATE TABLE commits (
    id {serial} PRIMARY KEY,
    chain TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    at BIGINT NOT NULL,
    -- Set where a record must be committed once only.
    once TEXT,
    checkpoint TEXT NOT NULL,
    -- Empty once archived.
    records TEXT NOT NULL,
    -- Two writers who start from the same head collide here, so a chain cannot fork.
    UNIQUE (chain, first_seq)
);
CREATE UNIQUE INDEX commits_once ON commits (chain, once) WHERE once IS NOT NULL;

CREATE TABLE bundles (
    digest TEXT PRIMARY KEY,
    signed {bytes} NOT NULL
);
