{
  "format": 1,
  "digest": "8ec5acd1cca8b88a8f130e40db9ab32c65aa25994bebcf58a8699d42a753c8b5",
  "signatures": [
    {
      "statement": {
        "approver": "ada",
        "time_ms": 1798627618159,
        "items": [
          {
            "request": "adceb324a642",
            "deployment": "sample",
            "subject": "1f5bb9547f6b851f2c514d088fad7077fdcafe6faa250bbd107f59a089041a85",
            "grant": "for_good",
            "expires_ms": null
          }
        ]
      },
      "key": {
        "passphrase": "7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"
      },
      "signature": {
        "ed25519": "e3939a7c97c1ea7818e2de3f296ff34e891ecb4ec4f33347c52c3033ee8814b067106968cf112a1d5e22db019941bfd694760534b84e2b72a23bb09abb782b00"
      }
    }
  ]
}
