"""The pages of the web app. They are made of the report's sections, and link to one another."""
