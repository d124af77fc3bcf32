# So that the search attributes which `protem init` adds can be used at once.
system.forceSearchAttributesCacheRefreshOnRead:
  - value: true
