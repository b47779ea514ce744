{
  "format": 1,
  "digest": "8ec5acd1cca8b88a8f130e40db9ab32c65aa25994bebcf58a8699d42a753c8b5",
  "signatures": [
    {
      "statement": {
        "approver": "ada",
        "time_ms": 1798626111022,
        "items": [
          {
            "request": "7a6dc71921de",
            "deployment": "sample",
            "subject": "1f5bb9547f6b851f2c514d088fad7077fdcafe6faa250bbd107f59a089041a85",
            "grant": "for_good",
            "expires_ms": null
          }
        ]
      },
      "key": {
        "passphrase": "ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"
      },
      "signature": {
        "ed25519": "232b72799de1c858102344b85ff4149bc458b3ec1aa6eef2a8cfb75247b6b1d4ce125069e43acc035682784142ca40deeb8fe644966c4067a0ba46ed0a831b0e"
      }
    }
  ]
}
