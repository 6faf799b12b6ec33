# Two more described configs, for the cases of other suites. Each route takes the cases that have one of its labels.
# The descriptions are model-written. The built-in themes cover these subjects only loosely.
sofmattress:
  label: route
  routes:
    delivery:
      description: "Delivery: order status, delays and which areas we deliver to"
      takes: [check_pincode, delay_in_delivery, order_status]
    payment:
      description: "Paying: instalments (EMI), cash on delivery, prices and offers"
      takes: [cod, emi, mattress_cost, offers]
    returns:
      description: Returns, exchanges, cancellations, the trial period and the warranty
      takes: [100_night_trial_offer, cancel_order, return_exchange, warranty]
    products:
      description: "Our mattresses and pillows: features, sizes and comparisons"
      takes: [about_sof_mattress, comparison, ergo_features, ortho_features, pillows, product_variants, size_customization, what_size_to_order]
  unrelated: [null]
documents:
  label: source
  routes:
    science:
      description: "Natural science: biology, chemistry, geology and physics"
      takes: [chloroplast.md, ctenophora.md, force.md, geology.md, immune_system.md, oxygen.md]
    religion:
      description: Religion and churches
      takes: [martin_luther.md, united_methodist_church.md, islamism.md, huguenot.md]
    tv:
      description: Television and broadcasting
      takes: [american_broadcasting_company.md, doctor_who.md, sky_united_kingdom.md]
    sport:
      description: Sports
      takes: [super_bowl_50.md]
    education:
      description: Schools, teachers and universities
      takes: [harvard_university.md, private_school.md, teacher.md, university_of_chicago.md]
  unrelated: [1973_oil_crisis.md, construction.md, genghis_khan.md, kenya.md, packet_switching.md, warsaw.md]
