repo:
  namespace: gpushim
  api: v2.2
