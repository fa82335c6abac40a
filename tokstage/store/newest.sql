-- The newest format. .ci/make_schema.py writes this file from migrations/.

CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);

CREATE TABLE versions (
	number INTEGER NOT NULL, 
	name TEXT, 
	note TEXT, 
	profile TEXT NOT NULL, 
	stages INTEGER NOT NULL, 
	size INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	created_at TEXT NOT NULL, 
	CONSTRAINT pk_versions PRIMARY KEY (number), 
	CONSTRAINT uq_versions_name UNIQUE (name), 
	CONSTRAINT ck_versions_stages CHECK (stages = 2 OR stages = 3)
);

CREATE TABLE id_allocations (
	id INTEGER NOT NULL, 
	stage INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	CONSTRAINT pk_id_allocations PRIMARY KEY (id), 
	CONSTRAINT fk_id_allocations_version FOREIGN KEY(version) REFERENCES versions (number) DEFERRABLE INITIALLY DEFERRED, 
	CONSTRAINT ck_id_allocations_kind CHECK (stage IS CASE kind WHEN 'word' THEN 2 WHEN 'piece' THEN 2 WHEN 'composition' THEN 3 WHEN 'char' THEN 1 WHEN 'byte' THEN 1 WHEN 'special' THEN 0 END)
);

CREATE TABLE characters (
	code_point INTEGER NOT NULL, 
	id INTEGER NOT NULL, 
	CONSTRAINT pk_characters PRIMARY KEY (code_point), 
	CONSTRAINT uq_characters_id UNIQUE (id), 
	CONSTRAINT fk_characters_id FOREIGN KEY(id) REFERENCES id_allocations (id), 
	CONSTRAINT ck_characters_code_point CHECK (code_point BETWEEN 0 AND 1114111)
);

CREATE TABLE tokens (
	id INTEGER NOT NULL, 
	text TEXT NOT NULL, 
	CONSTRAINT pk_tokens PRIMARY KEY (id), 
	CONSTRAINT fk_tokens_id FOREIGN KEY(id) REFERENCES id_allocations (id)
);

CREATE TABLE word_frequencies (
	text TEXT NOT NULL, 
	starts_word INTEGER NOT NULL, 
	count INTEGER NOT NULL, 
	CONSTRAINT pk_word_frequencies PRIMARY KEY (text, starts_word)
)
 WITHOUT ROWID

;

CREATE TABLE character_frequencies (
	code_point INTEGER NOT NULL, 
	count INTEGER NOT NULL, 
	CONSTRAINT pk_character_frequencies PRIMARY KEY (code_point)
);

CREATE TABLE runs (
	id INTEGER NOT NULL, 
	action TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	target_size INTEGER, 
	target_words INTEGER, 
	settings TEXT NOT NULL, 
	created_at TEXT NOT NULL, 
	CONSTRAINT pk_runs PRIMARY KEY (id), 
	CONSTRAINT fk_runs_version FOREIGN KEY(version) REFERENCES versions (number)
);

CREATE TABLE sources (
	id INTEGER NOT NULL, 
	run_id INTEGER NOT NULL, 
	path TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	sha256 TEXT NOT NULL, 
	documents INTEGER NOT NULL, 
	CONSTRAINT pk_sources PRIMARY KEY (id), 
	CONSTRAINT fk_sources_run_id FOREIGN KEY(run_id) REFERENCES runs (id)
);

CREATE TABLE checksums (
	table_name TEXT NOT NULL, 
	crc32 INTEGER NOT NULL, 
	CONSTRAINT pk_checksums PRIMARY KEY (table_name)
);

CREATE TABLE originals (
	id INTEGER NOT NULL, 
	tokenizer TEXT NOT NULL, 
	CONSTRAINT pk_originals PRIMARY KEY (id)
);

CREATE TABLE retirements (
	id INTEGER NOT NULL, 
	version INTEGER NOT NULL, 
	CONSTRAINT pk_retirements PRIMARY KEY (id), 
	CONSTRAINT fk_retirements_id FOREIGN KEY(id) REFERENCES id_allocations (id), 
	CONSTRAINT fk_retirements_version FOREIGN KEY(version) REFERENCES versions (number) DEFERRABLE INITIALLY DEFERRED
);

CREATE TABLE version_details (
	version INTEGER NOT NULL, 
	formerly TEXT NOT NULL, 
	rules TEXT NOT NULL, 
	CONSTRAINT pk_version_details PRIMARY KEY (version), 
	CONSTRAINT fk_version_details_version FOREIGN KEY(version) REFERENCES versions (number) DEFERRABLE INITIALLY DEFERRED
);

CREATE TABLE recipes (
	token_id INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	part_id INTEGER NOT NULL, 
	CONSTRAINT pk_recipes PRIMARY KEY (token_id, position), 
	CONSTRAINT fk_recipes_token_id FOREIGN KEY(token_id) REFERENCES id_allocations (id), 
	CONSTRAINT fk_recipes_part_id FOREIGN KEY(part_id) REFERENCES id_allocations (id), 
	CONSTRAINT ck_recipes_part_id CHECK (part_id >= 0 AND part_id <> token_id)
)
 WITHOUT ROWID

;

INSERT INTO alembic_version VALUES ('0004');

-- Once the tables are filled:

CREATE INDEX ix_tokens_text ON tokens (text);

CREATE TRIGGER guard_versions_insert BEFORE INSERT ON versions
BEGIN
    SELECT RAISE(ABORT, 'versions: a version must be the next one') WHERE (NEW.number = (SELECT coalesce(max(number), 0) + 1 FROM versions)) IS NOT 1;
    SELECT RAISE(ABORT, 'versions: a version must hold every ID so far') WHERE (NEW.size = (SELECT coalesce(max(id) + 1, 0) FROM id_allocations)) IS NOT 1;
    SELECT RAISE(ABORT, 'versions: a version needs its own name and fingerprint, the same profile and no fewer stages') WHERE (NOT EXISTS (
        SELECT 1 FROM versions
        WHERE name = NEW.name OR fingerprint = NEW.fingerprint
            OR profile <> NEW.profile OR stages > NEW.stages)) IS NOT 1;
    SELECT RAISE(ABORT, 'versions: every ID of a version needs its character, token and recipe') WHERE (NOT EXISTS (
        SELECT 1 FROM id_allocations AS a
        WHERE a.id >= (SELECT coalesce(max(size), 0) FROM versions) AND NOT (
            (a.id IN (SELECT id FROM tokens) OR a.id IN (SELECT id FROM characters))
            AND (a.stage < 2 OR EXISTS (SELECT 1 FROM recipes WHERE token_id = a.id))))) IS NOT 1;
END;

CREATE TRIGGER guard_versions_update BEFORE UPDATE ON versions
BEGIN
SELECT RAISE(ABORT, 'versions: a row is never changed or removed');
END;

CREATE TRIGGER guard_versions_delete BEFORE DELETE ON versions
BEGIN
SELECT RAISE(ABORT, 'versions: a row is never changed or removed');
END;

CREATE TRIGGER guard_id_allocations_insert BEFORE INSERT ON id_allocations
BEGIN
    SELECT RAISE(ABORT, 'id_allocations: an ID must be the next unused one') WHERE (NEW.id = (SELECT coalesce(max(id) + 1, 0) FROM id_allocations)) IS NOT 1;
    SELECT RAISE(ABORT, 'id_allocations: an ID must belong to the open version') WHERE (NEW.version = (SELECT coalesce(max(number), 0) + 1 FROM versions)) IS NOT 1;
END;

CREATE TRIGGER guard_id_allocations_update BEFORE UPDATE ON id_allocations
BEGIN
SELECT RAISE(ABORT, 'id_allocations: a row is never changed or removed');
END;

CREATE TRIGGER guard_id_allocations_delete BEFORE DELETE ON id_allocations
BEGIN
SELECT RAISE(ABORT, 'id_allocations: a row is never changed or removed');
END;

CREATE TRIGGER guard_characters_insert BEFORE INSERT ON characters
BEGIN
    SELECT RAISE(ABORT, 'characters: a character needs an ID of its kind in the open version') WHERE (EXISTS (
        SELECT 1 FROM id_allocations AS a
        WHERE a.id = NEW.id AND a.version = (SELECT coalesce(max(number), 0) + 1 FROM versions) AND a.kind = 'char')) IS NOT 1;
    SELECT RAISE(ABORT, 'characters: that character or ID is taken') WHERE (NOT EXISTS (
        SELECT 1 FROM characters WHERE code_point = NEW.code_point OR id = NEW.id)) IS NOT 1;
END;

CREATE TRIGGER guard_characters_update BEFORE UPDATE ON characters
BEGIN
SELECT RAISE(ABORT, 'characters: a row is never changed or removed');
END;

CREATE TRIGGER guard_characters_delete BEFORE DELETE ON characters
BEGIN
SELECT RAISE(ABORT, 'characters: a row is never changed or removed');
END;

CREATE TRIGGER guard_tokens_insert BEFORE INSERT ON tokens
BEGIN
    SELECT RAISE(ABORT, 'tokens: a token needs an ID of its kind in the open version') WHERE (EXISTS (
        SELECT 1 FROM id_allocations AS a
        WHERE a.id = NEW.id AND a.version = (SELECT coalesce(max(number), 0) + 1 FROM versions) AND a.kind <> 'char')) IS NOT 1;
    SELECT RAISE(ABORT, 'tokens: that ID is taken') WHERE (NOT EXISTS (SELECT 1 FROM tokens WHERE id = NEW.id)) IS NOT 1;
END;

CREATE TRIGGER guard_tokens_update BEFORE UPDATE ON tokens
BEGIN
SELECT RAISE(ABORT, 'tokens: a row is never changed or removed');
END;

CREATE TRIGGER guard_tokens_delete BEFORE DELETE ON tokens
BEGIN
SELECT RAISE(ABORT, 'tokens: a row is never changed or removed');
END;

CREATE VIEW vocabulary AS
SELECT a.id, a.stage, a.kind, coalesce(t.text, char(c.code_point)) AS text, a.version,
    CASE a.kind
        WHEN 'char' THEN (SELECT count FROM character_frequencies WHERE code_point = c.code_point)
        WHEN 'word' THEN (
            SELECT count FROM word_frequencies WHERE text = ltrim(t.text, ' ') AND starts_word)
        WHEN 'piece' THEN (
            SELECT count FROM word_frequencies WHERE text = t.text AND NOT starts_word)
    END AS frequency
FROM id_allocations AS a
LEFT JOIN tokens AS t ON t.id = a.id
LEFT JOIN characters AS c ON c.id = a.id;

CREATE VIEW lineage AS
SELECT t.id AS token_id, t.text AS token, (length(p.key) + 1) / 5 AS depth, p.key AS path,
    CAST(p.value AS INTEGER) AS part_id,
    coalesce(
        (SELECT text FROM tokens WHERE id = p.value),
        (SELECT char(code_point) FROM characters WHERE id = p.value)) AS part,
    (SELECT stage FROM id_allocations WHERE id = p.value) AS part_stage
FROM tokens AS t, json_each((
    WITH RECURSIVE below (path, id) AS (
        SELECT printf('%04d', position), part_id FROM recipes WHERE token_id = t.id
        UNION ALL
        SELECT printf('%s.%04d', path, position), part_id
        FROM below JOIN recipes ON token_id = below.id)
    SELECT json_group_object(path, id) FROM below)) AS p;

CREATE VIEW retired AS
SELECT id, stage, kind, text, frequency, retirements.version
FROM retirements JOIN vocabulary USING (id);

CREATE TRIGGER guard_originals_insert BEFORE INSERT ON originals
BEGIN
    SELECT RAISE(ABORT, 'originals: only a new store adopts a tokenizer') WHERE (0) IS NOT 1;
END;

CREATE TRIGGER guard_originals_update BEFORE UPDATE ON originals
BEGIN
SELECT RAISE(ABORT, 'originals: a row is never changed or removed');
END;

CREATE TRIGGER guard_originals_delete BEFORE DELETE ON originals
BEGIN
SELECT RAISE(ABORT, 'originals: a row is never changed or removed');
END;

CREATE TRIGGER guard_retirements_insert BEFORE INSERT ON retirements
BEGIN
    SELECT RAISE(ABORT, 'retirements: a retirement belongs to the open version') WHERE (NEW.version = (SELECT coalesce(max(number), 0) + 1 FROM versions)) IS NOT 1;
    SELECT RAISE(ABORT, 'retirements: that ID is retired already') WHERE (NOT EXISTS (SELECT 1 FROM retirements WHERE id = NEW.id)) IS NOT 1;
    SELECT RAISE(ABORT, 'retirements: only a learned token, or a blank, can retire') WHERE (EXISTS (
        SELECT 1 FROM id_allocations AS a JOIN tokens AS t ON t.id = a.id
        WHERE a.id = NEW.id AND (a.stage >= 2 OR t.text = '<|redacted_' || a.id || '|>')
            AND (a.version > 1 OR NOT EXISTS (SELECT 1 FROM originals)))) IS NOT 1;
END;

CREATE TRIGGER guard_retirements_update BEFORE UPDATE ON retirements
BEGIN
SELECT RAISE(ABORT, 'retirements: a row is never changed or removed');
END;

CREATE TRIGGER guard_retirements_delete BEFORE DELETE ON retirements
BEGIN
SELECT RAISE(ABORT, 'retirements: a row is never changed or removed');
END;

CREATE TRIGGER guard_version_details_insert BEFORE INSERT ON version_details
BEGIN
    SELECT RAISE(ABORT, 'version_details: details belong to the open version, once') WHERE (NEW.version = (SELECT coalesce(max(number), 0) + 1 FROM versions)
        AND NOT EXISTS (SELECT 1 FROM version_details WHERE version = NEW.version)) IS NOT 1;
END;

CREATE TRIGGER guard_version_details_update BEFORE UPDATE ON version_details
BEGIN
SELECT RAISE(ABORT, 'version_details: a row is never changed or removed');
END;

CREATE TRIGGER guard_version_details_delete BEFORE DELETE ON version_details
BEGIN
SELECT RAISE(ABORT, 'version_details: a row is never changed or removed');
END;

CREATE TRIGGER guard_recipes_insert BEFORE INSERT ON recipes
BEGIN
    SELECT RAISE(ABORT, 'recipes: a recipe belongs to a Stage 2 or 3 token in the open version') WHERE (EXISTS (
        SELECT 1 FROM id_allocations AS a
        WHERE a.id = NEW.token_id AND a.version = (SELECT coalesce(max(number), 0) + 1 FROM versions) AND a.stage >= 2)) IS NOT 1;
    SELECT RAISE(ABORT, 'recipes: a recipe grows one position at a time') WHERE (NEW.position = (
        SELECT coalesce(max(position) + 1, 0) FROM recipes WHERE token_id = NEW.token_id)) IS NOT 1;
    SELECT RAISE(ABORT, 'recipes: a part is a lower ID') WHERE (NEW.part_id < NEW.token_id
        AND (NEW.part_id >= CASE WHEN EXISTS (SELECT 1 FROM originals) THEN 0 ELSE 4 END
            OR NEW.part_id = 1 AND EXISTS (SELECT 1 FROM versions WHERE profile = 'mse-glm/1'))) IS NOT 1;
END;

CREATE TRIGGER guard_recipes_update BEFORE UPDATE ON recipes
BEGIN
SELECT RAISE(ABORT, 'recipes: a row is never changed or removed');
END;

CREATE TRIGGER guard_recipes_delete BEFORE DELETE ON recipes
BEGIN
SELECT RAISE(ABORT, 'recipes: a row is never changed or removed');
END;
