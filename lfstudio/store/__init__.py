"""The project database: migrations, the journal, and one repository per group of tables."""
