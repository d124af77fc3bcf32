"""The console over plain HTTP, with a cookie jar."""

import re

import httpx2


class Visitor(httpx2.Client):
    def __init__(self, url, **options):
        super().__init__(base_url=url, timeout=90, trust_env=False, **options)

    def sign_in(self, token, **form):
        return self.post("/signin", data={"token": token, **form})

    @property
    def name(self):
        """Who the console takes this browser for, if anyone."""
        found = re.search(r"<dt>Name</dt>\s*<dd>(.*?)</dd>", self.get("/account").text)
        return found and found.group(1)

    @property
    def csrf(self):
        return re.search(r'name="csrf" value="(\w+)"', self.get("/account").text).group(1)

    def submit(self, path, **form):
        return self.post(path, data={"csrf": self.csrf, **form})
