-- A role each: whoever can write to Protem's database can grant anything, and Temporal must not.
\getenv protem_password PROTEM_DB_PASSWORD
\getenv temporal_password TEMPORAL_DB_PASSWORD

CREATE ROLE protem LOGIN PASSWORD :'protem_password';
CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';

CREATE DATABASE protem OWNER protem;
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;
REVOKE ALL ON DATABASE protem, temporal, temporal_visibility FROM PUBLIC;
